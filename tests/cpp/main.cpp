// Unit tests of the core, without R. They use the copy of Catch that testthat ships.
#define CATCH_CONFIG_RUNNER
#include <testthat/vendor/catch.h>

#include "support/parallel.h"

// Every test runs on two threads with vector instructions, and then on three without.
int main(int count, char** arguments) {
  Catch::Session session;
  int failures = session.applyCommandLine(count, arguments);
  for (const bool vectorise : {true, false}) {
    const woodbury::Runtime runtime({vectorise ? 2 : 3, vectorise, nullptr, nullptr});
    if (failures == 0) failures = session.run();
  }
  return failures == 0 ? 0 : 1;
}
