iterations: 20
candidates: 2 # In each iteration.
proposers: 1 # How many are at work at once. `iterations` still counts their turns.
examples: null # The most search examples that proposed candidates are scored on, all added up.
patience: null # End the search when this many iterations in a row have not changed the frontier.
probe_calls: 0 # Calls to the frozen model with which proposers may try prompts, over the whole search.
usd: auto # 25 where a provider is known to charge. Or dollars, or estimate for twice the estimate, or null for no cap.
tokens: null
hours: null
example_seconds: 30 # Not counting the wait for the model.
example_calls: 32
example_tokens: null # Of all its prompts and replies together.
example_actions: 200 # Calls to the corpus, the embedder, the shell and tools.
learn_seconds: 300
learn_calls: 2000
memory_mb: 4096
