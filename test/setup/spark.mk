# Spark itself, and its Python client.

.PHONY: setup-spark
setup: setup-spark

setup-spark: setup-test setup-jars
	@$(ONCE) test/setup/requirements/spark.txt $(PIP) test/setup/requirements/spark.txt
