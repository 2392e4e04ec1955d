"""Keys made, and shards searched, on a Ray cluster.

`keyers` and `shards` import Ray, so they are imported only within `connection.connected`.
"""
