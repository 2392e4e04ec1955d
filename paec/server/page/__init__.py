"""The reviewer's page: `document` serves it, and `review` answers its request for a translation.

The page loads nothing. Its styles and scripts are inlined, and allowed by their hashes.
"""
