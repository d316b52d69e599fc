"""devtrace from Python. In a notebook, before `import torch`:

    %load_ext devtrace

A device or dtype mismatch is then explained under the cell that it ends.
"""

from .home import library_path
from .notebook import load_ipython_extension, unload_ipython_extension

__all__ = ["library_path", "load_ipython_extension", "unload_ipython_extension"]
