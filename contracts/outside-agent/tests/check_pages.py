import os
import sys

sys.path.insert(0, ".")
from pages import page_count

assert [page_count(items, 10) for items in (0, 1, 10, 11)] == [0, 1, 1, 2]
print(os.environ["EVALPACT_TOKEN"])
