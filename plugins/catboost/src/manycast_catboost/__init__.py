"""CatBoost as a learner for manycast's native model."""
