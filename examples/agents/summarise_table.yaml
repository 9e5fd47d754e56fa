description: Describes one table, given as the input `table`.
task: |
  Summarise the input `table` for a busy reader, in three sentences at most.
outputs:
  summary: str
  rows: int
validators:
  - name: rows_are_counted
    code: |
      def validate(payload, inputs):
          assert payload["rows"] == len(inputs["table"].table()), "count every row"
limits:
  max_turns: 5
