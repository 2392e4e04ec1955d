"""Pass this folder to fairseq's --user-dir."""
