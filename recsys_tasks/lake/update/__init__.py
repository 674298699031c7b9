"""The steps by which `lake.extract` updates the lake each night."""
