description: Totals the input `orders` by region, in dollars.
task: |
  Total the amounts in `orders` by region, in dollars at the budget's rates, and name the region
  with the most.
tools: [budget_rate]
outputs:
  top_region: str
  totals: dict[str, float]
validators:
  - name: top_region_has_the_most
    code: |
      def validate(payload):
          totals = payload["totals"]
          assert payload["top_region"] == max(totals, key=totals.get), "name the largest total"
limits:
  max_turns: 8
