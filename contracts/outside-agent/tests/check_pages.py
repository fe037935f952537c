"""Usage: check_pages.py TASK"""

import os
import sys

sys.path.insert(0, ".")
import pages

if sys.argv[1] == "last-page":
    assert [pages.page_count(items, 10) for items in (0, 1, 10, 11)] == [0, 1, 1, 2]
else:
    assert [pages.page("abcde", number, 2) for number in (1, 2, 3, 4)] == ["ab", "cd", "e", ""]
print(os.environ["EVALPACT_TOKEN"])
