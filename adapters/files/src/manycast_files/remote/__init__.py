"""Files on other machines, by their URLs. Only `transfer` uses fsspec, and only when called."""
