# Later entries win. `data=NAME` is looked up under data/TASK/ first.
defaults:
  - _self_
  - budget: default
  - corpus: null
  - task: classification
  - model: local
  - embedder: local
  - proposer: tune
  - sandbox: auto
  - executor: local
  - optional sizing/task: ${task}-${model}
  - optional sizing/proposer: ${proposer}-${model}
  - optional sizing/both: ${task}-${proposer}-${model}
  - optional data: ${task}/starter
  - profile: local

run: null # The run folder. By default it is named after the set-up, so the same command resumes it.
seed: 0
seeds: ???
view: full # Or summaries, or scores: how much experience the proposer gets.
racing: true # Whether a candidate that is clearly behind stops early.
ladder: false # Whether an agent is told if a new lead holds on the select split.
cost: context_tokens # The frontier's second axis. Or tokens, calls, usd or seconds.
goal: null # What you want, in words for the proposer. The frozen model never sees them.
then_tune: 0 # Iterations of `tune` after each of the proposer's.
optimiser: meta-harness # Or a rival: best_of_n, puct, gepa or openevolve.
rival_setup: paper # Or recommended, which runs gepa and openevolve as their own documentation advises.
isolation: fork # A fresh process for each example, or worker, which reuses them. An application always has workers.
reader_version: 2 # How files and replies are read. A run keeps the version that it began with.
app: # An application of your own, in place of the seeds.
  path: null # Its folder.
  entry: null # MODULE:FUNCTION, which takes an input and returns the answer.
  command: null # In place of that, a program that reads the input and prints the answer.
  python: null # Its interpreter, if not that of its .venv, or else ours.
  editable: null # Patterns of the files that candidates may change, if not all text files but tests and lock files.
  check: null # A command that has to pass in each candidate's files.
  models: [] # The models that it may call besides model.name.
  env: [] # The names of the variables that it gets.
  readable: [] # Files and folders that it may read.
  hosts: [] # The hosts that it may reach, as NAME, *.NAME or NAME:PORT.
  workers: 16 # The most processes of one candidate. Each works on one example at a time.
experience:
  runs: [] # Earlier runs to file as experience.
  notes: [] # Files and folders of your own.
hard:
  share: null # Of the search set that the baseline gets wrong, such as 0.75. null leaves the set as it is.
  size: null # Examples of each data set, if not its sample's size, or else half of its search split.
  baseline: null # A harness, if not the first seed.
winner:
  finalists: 3 # The best by search score that join the frontier on the select split.
  max_context: null # Tokens for each example.
  max_usd: null # Dollars for each example.
  max_seconds: null # For 95% of the examples.
  margin: null # With 0.02, the cheapest within 2 points of the best wins.
study:
  seeds: null # Of `ablation`, by default [0, 1, 2], and of `compare`, [0].
  rivals: [best_of_n, puct, gepa, openevolve]
ood:
  data: [scicite, finer, amazon_reviews, phrasebank, goemotions, banking77, ag_news, scitail, tweeteval_hate]
  examples: null # Of each set's test split, if not as many as data.sample.test.
data:
  sets: {} # What data=NAME fills in. With none, the task brings its own examples.
  sample: null # {search: N, test: N}, shared among the data sets.
  must_pass: null # A file of examples that a winner has to get right.
  exact_splits: false # Whether training keeps texts that another split holds.
smoke:
  usd: 5 # The most that `smoke` spends.
  sample: {train: 24, search: 6, select: 3, test: 3}
  running: false # `smoke` sets this in the run that it makes.
test:
  votes: 15 # The most samples that the best seed gets, to match the winner's compute. 0 for none.
  winner_only: false # Whether to test only the winner and the baseline, with no other harness and no vote.
  fresh: false # Whether to measure everything again, using no stored reply.
  models: [] # More models to test on: names of files in conf/model, or settings for model=openai.
  trials: null # Samples of each example, if not task.trials.
  also: [] # More harnesses to test: references by name, and paths of .py files.
  against: null # What the table of models compares with, if not the best seed.
