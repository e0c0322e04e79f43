# MinIO and SeaweedFS. The REST catalog needs only the jars.

.PHONY: setup-lakes
setup: setup-lakes

setup-lakes: setup-test setup-jars
	@$(DEBIAN) openssl
	@$(ONCE) test/setup/requirements/conda.txt $(PIP) test/setup/requirements/conda.txt
	@$(ONCE) test/setup/stores.txt $(PYTHON) test/setup/conda.py test/setup/stores.txt
