"""The library that Fidelity, an executable book, teaches. Import from its subpackages."""

import time

IMPORTED_AT = time.time()
"""Source that is written after this may not be the code that runs."""
