"""A tool reads one JSON object and prints one. These rates are made up."""

import json
import sys

RATES = {"USD": 1.0, "EUR": 1.1, "GBP": 1.25, "JPY": 0.007}

currency = json.load(sys.stdin)["currency"]
if currency not in RATES:
    json.dump({"error": f"The budget has rates only for {', '.join(RATES)}."}, sys.stdout)
    sys.exit(1)
json.dump({"usd": RATES[currency]}, sys.stdout)
