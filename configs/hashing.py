"""The hash that all keys are made with. Output folders hold its results, so it cannot change."""

import json

import xxhash


def digest(*parts: object) -> str:
    """Returns 32 hex digits for these values, which must be plain enough for JSON."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())
