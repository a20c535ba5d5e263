"""Parts of the SavedModel that no export shares."""
