PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: install demo test ros test-ros check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/sst-demo

test: install
	$(BIN)/pytest

ros: .ros/ros2/installed .ros/ros1/installed

.ros/%/installed: tests/ros/install.sh $(wildcard tests/ros/crtk_msgs/*.* tests/ros/crtk_msgs/msg/*) | install
	tests/ros/install.sh $* $(BIN)/python

test-ros: install ros
	tests/ros/with-ros.sh ros2 $(BIN)/pytest tests/ros
	tests/ros/with-ros.sh ros1 $(BIN)/pytest tests/ros

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
