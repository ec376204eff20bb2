"""Other optimisers, to compare with. They choose what to propose, and the same `Search` evaluates it.

Each module that is named after one has `async def optimise(search: RivalSearch)`.
"""
