// Uninitialised storage for the n by n matrices of a pass.
#pragma once

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "support/types.h"

namespace woodbury {

// Asks for huge pages: faulting in 4 kB pages otherwise costs a fifth of a pass.
inline void prefer_huge_pages([[maybe_unused]] double* data, [[maybe_unused]] Index size) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kPage = std::size_t{1} << 21U;
  const std::size_t bytes = static_cast<std::size_t>(size) * sizeof(double);
  const std::size_t skip = kPage - reinterpret_cast<std::uintptr_t>(data) % kPage;
  if (bytes < skip + kPage) return;
  madvise(reinterpret_cast<char*>(data) + skip, (bytes - skip) / kPage * kPage, MADV_HUGEPAGE);
#endif
}

inline Matrix large_matrix(Index rows, Index columns) {
  Matrix matrix(rows, columns);
  prefer_huge_pages(matrix.data(), matrix.size());
  return matrix;
}

}  // namespace woodbury
