"""scikit-learn's regressions and their relatives, as learners for manycast's native model."""
