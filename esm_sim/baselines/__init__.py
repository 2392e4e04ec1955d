"""What ESM is compared with. Each is a method of `esm evaluate`, which `esm tune` prepares."""

__all__: list[str] = []
