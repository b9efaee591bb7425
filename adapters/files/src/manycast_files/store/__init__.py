"""The `folder` store, which saves a run as a folder of files and opens it again."""
