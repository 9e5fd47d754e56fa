import json
import re
import sys
from collections import Counter
from pathlib import Path

arguments = json.load(sys.stdin)
text = Path(arguments["path"]).read_text(encoding="utf-8")
counts = Counter(re.findall(r"\w+", text.lower())).most_common(arguments.get("limit", 10))
json.dump({"words": [{"word": word, "count": count} for word, count in counts]}, sys.stdout)
