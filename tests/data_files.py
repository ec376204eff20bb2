"""A small data file, and the means to read one as a search would."""

from pathlib import Path

from support import experiment_of

# A careless reader would take these labels for a number and two missing values.
LABELS = ["007", "NA", "None"]
ROWS = [(f"café, table {number}", LABELS[number % 3]) for number in range(30)]
CLEAN_CSV = "input,target\n" + "".join(f'"{text}",{label}\n' for text, label in ROWS)


def load_datasets(*overrides):
    return experiment_of(*overrides).data.sampled


def rows_by_split(dataset):
    """Return the sorted inputs and targets of each split."""
    return {split: sorted((item.input, item.target) for item in items) for split, items in dataset.splits.items()}


def read_splits(content, name="data.csv", *overrides):
    """Save text or bytes as a user's data file, and return the rows of each of its splits."""
    if isinstance(content, str):
        content = content.encode()
    Path(name).write_bytes(content)
    [dataset] = load_datasets("data=file", f"data.path={name}", *overrides)
    return rows_by_split(dataset)
