"""The hashes of keys and of files. Output folders hold their results, so they cannot change."""

import json

import xxhash

_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False)


def digest(*parts: object) -> str:
    """Returns 32 hex digits for these values, which must be plain enough for JSON."""
    # One by one, since JSON has a quick way for a text, and a scan hashes two for each file.
    return xxhash.xxh3_128_hexdigest(f"[{', '.join(map(_ENCODER.encode, parts))}]".encode())


def content_hash(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)
