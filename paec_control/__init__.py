"""The core of PAEC: stores, retrieval, controllers and the transformers host. Internal."""

__all__: list[str] = []
