"""How much input is too much. docs/reference/sources.md states these figures."""

MIB = 1024 * 1024

# The limits hold for all the sources of one app together, and keep a command within 1 GB of address space.
MAX_BYTES = 64 * MIB
MAX_NODES = 3_000_000  # Keys and values. A byte of JSON can cost 25 in memory, so bytes are not enough.
MAX_DOCUMENTS = 200_000  # Empty ones too, and each file is at least one.
MAX_OBJECTS = 50_000
MAX_PROBLEMS = 1000

# In the files that `lint --fix` edits, which it holds several times over in order to check its edits.
MAX_EDITED_BYTES = 24 * MIB
MAX_EDITED_NODES = 750_000

MAX_NAME = 4096  # Characters of a name, namespace, kind or version, which messages and plans repeat.
MAX_CHART_BYTES = 128 * MIB
MAX_DEPTH = 200
MAX_ALIASED_VALUES = 500_000  # What aliases may add to one file.
MAX_ALIASED_TEXT = 32 * MIB
MAX_SECONDS = 180  # One run of helm or kustomize.

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_LARGE = f"larger than {MAX_BYTES // MIB} MiB"

# For repositories. docs/reference/repositories.md states these figures.
MAX_LISTING_SECONDS = 60
MAX_FETCH_SECONDS = 300
MAX_MEMORY = 2048 * MIB  # One run of git, helm, kustomize or Jsonnet.
MAX_DOWNLOAD = 256 * MIB  # One chart or artifact, packed.
MAX_TREE_BYTES = 2048 * MIB  # One revision, unpacked.
MAX_TREE_FILES = 250_000
MAX_TREE_DEPTH = 100
MAX_REMOTE_BASES = 100  # For one source.

TREE_TOO_LARGE = (
    f"holds more than {MAX_TREE_BYTES // MIB:,} MiB, {MAX_TREE_FILES:,} files"
    f" or {MAX_TREE_DEPTH} levels of folders"
)
CHART_TOO_LARGE = (
    f"the chart holds more than {MAX_CHART_BYTES // MIB} MiB or {MAX_TREE_FILES:,} files;"
    " list what it does not need in .helmignore"
)


def tree_exceeded(size: int, files: int, depth: int) -> bool:
    return size > MAX_TREE_BYTES or files > MAX_TREE_FILES or depth > MAX_TREE_DEPTH
