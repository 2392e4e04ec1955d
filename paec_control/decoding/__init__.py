"""What a host must do, and the retrieval step that it calls."""
