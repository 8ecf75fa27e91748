from benchmarks.suite import run_parts

if __name__ == "__main__":
    run_parts("benchmarks.truth", default="gains")
