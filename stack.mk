# Building and checking the stack with neither an AWS account nor Docker. The Makefile includes this.

TOOLS := $(CURDIR)/.tools
PYTHON313 := $(TOOLS)/python/bin/python3.13
SAM := PATH="$(TOOLS)/python/bin:$$PATH" SAM_CLI_TELEMETRY=0 AWS_EC2_METADATA_DISABLED=true $(TOOLS)/sam/bin/sam

.PHONY: stack-tools chromium validate build test-lambda-python

stack-tools: $(TOOLS)/sam/.installed $(TOOLS)/lambda-runtime/.installed chromium

$(PYTHON313):
	if python3.13 -m ensurepip --version >/dev/null 2>&1; then python3.13 -m venv $(TOOLS)/python; \
	else micromamba create --yes --quiet --prefix $(TOOLS)/python --channel conda-forge python=3.13 pip; fi

# Each tool has its own environment: SAM pins its libraries, and the runtime client must see only the layer's.
$(TOOLS)/%/.installed: requirements/%.txt | $(PYTHON313)
	$(PYTHON313) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

chromium:
	@command -v chromium >/dev/null && command -v chromedriver >/dev/null || \
	$(if $(filter 0,$(shell id -u)),,sudo) sh -c \
	'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium chromium-driver'

# SAM lints only what is written. A circular dependency shows in what that expands to.
# W1028 is about SAM's own nested conditions, and template.yaml explains W1033.
validate: install $(TOOLS)/sam/.installed
	$(SAM) validate --lint --region us-east-1
	$(BIN)/python -m tests.stack.template > $(TOOLS)/translated.json
	$(BIN)/cfn-lint --template $(TOOLS)/translated.json --ignore-checks W1028 W1033

build: $(TOOLS)/sam/.installed
	$(SAM) build

# The standard library differs between versions, so what the functions run is tested on theirs too.
test-lambda-python: $(PYTHON313)
	$(MAKE) test PYTHON=$(PYTHON313) VENV=$(TOOLS)/tests \
		TESTS="$(addprefix tests/,formats blobs git history mirror queries encoding web gitlab advisories sources review)"
