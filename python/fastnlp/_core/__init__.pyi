# Type stubs of the extension module, in one file per family. Each `TypedDict` in them mirrors a
# Rust struct, and exists only for the type checker.

from ._align import *
from ._brown import *
from ._classify import *
from ._common import *
from ._features import *
from ._neural import *
from ._ngram import *
from ._pipeline import *
from ._subword import *
from ._tag import *
from ._topics import *
from ._translate import *
from ._vectors import *
