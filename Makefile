# Each target builds against the Paddle of PYTHON, or of .venv where PYTHON has none.
PYTHON ?= python3
PREPARE = $(PYTHON) build_support/prepare.py

.PHONY: install demo quantize test sanitize sanitize-gpu matrix lint benchmark figures clean

install:
	@$(PREPARE)

demo:
	@$(PREPARE) --extra examples -- examples/train_gpt.py $(ARGS)

quantize:
	@$(PREPARE) --extra gpt2 -- examples/quantize_gpt2.py $(ARGS)

test:
	@$(PREPARE) --extra test -- -m pytest -n auto --maxprocesses 8 $(ARGS)

sanitize:
	@$(PREPARE) --extra test -- -m build_support.sanitize cpu $(ARGS)

sanitize-gpu:
	@$(PREPARE) --extra test -- -m build_support.sanitize memcheck $(ARGS)
	@$(PREPARE) --extra test -- -m build_support.sanitize racecheck $(ARGS)

matrix:
	@PYTHON=$(PYTHON) .ci/matrix $(ARGS)

benchmark:
	@$(PREPARE) -- -m benchmarks $(ARGS)

figures:
	@$(PREPARE) --extra chart -- -m benchmarks.publish

lint:
	@$(PREPARE) --extra lint -- -m build_support.lint

clean:
	rm -rf build src/paddle_fused/_C.*.so src/paddle_fused/_C.*.json
