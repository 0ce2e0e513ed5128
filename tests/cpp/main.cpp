// Unit tests of the core, without R. They use the copy of Catch that testthat ships.
#define CATCH_CONFIG_RUNNER
#include <testthat/vendor/catch.h>

#include <utility>

#include "linalg/instruction_set.h"
#include "support/parallel.h"

// Every test runs on each instruction set that the processor has; the narrowest gets three threads.
int main(int count, char** arguments) {
  Catch::Session session;
  int failures = session.applyCommandLine(count, arguments);
  int tested = 0;
  for (const int lanes : {8, 4, 2}) {
    const woodbury::Runtime runtime({lanes == 2 ? 3 : 2, lanes, nullptr, nullptr});
    if (std::exchange(tested, woodbury::vector_lanes()) == woodbury::vector_lanes()) continue;
    if (failures == 0) failures = session.run();
  }
  return failures == 0 ? 0 : 1;
}
