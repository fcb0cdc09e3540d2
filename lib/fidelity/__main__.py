import importlib

if __name__ == "__main__":
    importlib.import_module("fidelity.cli").main()  # one of the forwarded names
