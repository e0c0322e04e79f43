# A JDK, and the Maven artifacts of each test/setup/jars/NAME.txt in $(ICEMAINT_TOOLS)/jars/NAME.

.PHONY: setup-jars
setup: setup-jars

setup-jars:
	@$(DEBIAN) default-jdk-headless maven
	@for list in test/setup/jars/*.txt; do \
		$(ONCE) $$list test/setup/jars.sh $$list || exit 1; \
	done
