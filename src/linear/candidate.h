// Columns that share one prior variance, as those of a factor do. Most blocks are one column.
#pragma once

#include <map>

#include "linalg/spectrum.h"

namespace woodbury {

using ColumnBlock = std::vector<Index>;

// The places of the columns that have each of the `owners`, in the order of those.
inline std::vector<ColumnBlock> blocks_of(const std::vector<Index>& owners) {
  std::map<Index, ColumnBlock> by_owner;
  for (Index j = 0; j < length(owners); ++j) by_owner[owners[j]].push_back(j);
  std::vector<ColumnBlock> blocks;
  blocks.reserve(by_owner.size());
  for (auto& entry : by_owner) blocks.push_back(std::move(entry.second));
  return blocks;
}

// A block Z under a response's covariance C, along the eigenvectors of Z' C^-1 Z: their values are
// its `sparsity`, and its `quality` is Z' C^-1 y.
struct Candidate {
  Eigen::ArrayXd sparsity, quality;

  void set(const ConstView& products, const ConstVectorView& with_response) {
    if (products.size() == 1) {
      sparsity.setConstant(1, products(0, 0));
      quality = with_response;
      return;
    }
    const Spectrum spectrum = full_spectrum(products);
    sparsity = spectrum.values;
    quality = spectrum.vectors.transpose().lazyProduct(with_response);
  }

  // The log evidence that comes from adding Z Z' times that `variance` to C.
  double gain(double variance) const {
    return (quality.square() * variance / (1 + sparsity * variance) - (sparsity * variance).log1p())
               .sum() /
           2;
  }
};

}  // namespace woodbury
