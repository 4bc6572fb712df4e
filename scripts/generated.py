def fill(run, runs):
    pass
