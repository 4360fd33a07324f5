PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: install demo test ros test-ros check

install: .venv/installed

# An environment made by another Python is replaced, since venv would leave a mixture of the two.
.venv/pyvenv.cfg: .python-version
	[ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || $(PYTHON) -m venv --clear .venv
	touch $@

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/sst-demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile

ros: .ros/ros2/installed .ros/ros1/installed

# One at a time, since both may call apt-get.
.ros/ros1/installed: | .ros/ros2/installed

.ros/%/installed: .venv/pyvenv.cfg tests/ros/install.sh $(wildcard tests/ros/crtk_msgs/*.* tests/ros/crtk_msgs/msg/*)
	tests/ros/install.sh $* $(BIN)/python

test-ros: install ros
	tests/ros/with-ros.sh ros2 $(BIN)/pytest tests/ros
	tests/ros/with-ros.sh ros1 $(BIN)/pytest tests/ros

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
