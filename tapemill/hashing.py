"""The hash that all keys are made with. Output folders hold its results, so it cannot change."""

import json

import xxhash

_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False)


def digest(*parts: object) -> str:
    """Returns 32 hex digits for these values, which must be plain enough for JSON."""
    # One by one, since JSON has a quick way for a text, and a scan hashes two for each file.
    return xxhash.xxh3_128_hexdigest(f"[{', '.join(map(_ENCODER.encode, parts))}]".encode())
