# Builds the core's unit tests in $(BUILD), and runs them. The core's objects are built there too,
# unless CORE names the folder that has them. INCLUDES has the folders of Eigen and of testthat.
SOURCE = ../../src
CORE = $(BUILD)
UNITS = $(wildcard $(SOURCE)/unit_*.cpp $(SOURCE)/*/*_avx*.cpp $(SOURCE)/*/*_portable.cpp)
OBJECTS = $(patsubst %.cpp,$(BUILD)/%.o,$(wildcard *.cpp)) \
  $(patsubst $(SOURCE)/%.cpp,$(CORE)/%.o,$(filter-out %/unit_bind.cpp,$(UNITS)))
COMPILE = mkdir -p $(@D) && $(CXX) -std=c++17 $(CXXFLAGS) -DEIGEN_DONT_PARALLELIZE -I$(SOURCE) \
  $(addprefix -isystem ,$(INCLUDES)) -c $< -o $@

run: $(BUILD)/tests
	$(LAUNCH) $<

$(BUILD)/tests: $(OBJECTS)
	$(CXX) $(CXXFLAGS) -pthread $^ -o $@

$(BUILD)/%.o: %.cpp
	$(COMPILE)

$(BUILD)/%.o: $(SOURCE)/%.cpp
	$(COMPILE)
