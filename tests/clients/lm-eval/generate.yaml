include: _facts_yaml
task: facts_generate
output_type: generate_until
doc_to_target: " {{choices[answer]}}"
generation_kwargs:
  until: [".", ",", "\n"]
  do_sample: false
  max_gen_toks: 6
metric_list:
  - metric: exact_match
