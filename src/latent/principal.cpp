#include "latent/principal.h"

#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// The leading eigenpairs of S S', where S is the data or their transpose.
Spectrum leading_of(const Factor& side, const Factor& other, Index count) {
  const Index size = side.rows;
  // Lanczos takes some tens of products with a block, so beyond this many rows for each of the
  // block's columns it is cheaper than forming the Gram matrix. On that matrix it beats a full
  // solution while few of many values are wanted.
  constexpr Index kRowsToSkipGram = 150;
  constexpr Index kRowsForLanczos = 10;
  constexpr Index kLeastForLanczos = 64;
  if (size > kRowsToSkipGram * round_up(count, 4)) {
    const auto apply = [&](const ConstView& block) {
      return product(side, plain(product(other, plain(block))));
    };
    return leading_spectrum(apply, size, count);
  }
  const Matrix gram = outer_square(side);
  if (size > kLeastForLanczos && size > kRowsForLanczos * count) {
    return leading_spectrum(
        [&](const ConstView& block) { return product(plain(gram), plain(block)); }, size, count);
  }
  return dense_spectrum(gram, count);
}

}  // namespace

Principal principal_axes(const ConstView& data, Index count) {
  require(count > 0 && count <= std::min(data.rows(), data.cols()),
          "the number of axes must be within the data's size");
  Principal found;
  if (data.cols() <= data.rows()) {
    found.axes = leading_of(transposed(data), plain(data), count).vectors;
  } else {
    found.axes =
        product(transposed(data), plain(leading_of(plain(data), transposed(data), count).vectors));
    for (Index k = 0; k < count; ++k) found.axes.col(k).normalize();
  }
  found.scores = product(plain(data), plain(found.axes));
  found.squares = found.scores.colwise().squaredNorm();
  const Index width = std::min<Index>(data.cols(), 256);
  const Index across = block_count(data.cols(), width);
  constexpr Index kHeight = 240;
  found.leftover =
      parallel_sum(block_count(data.rows(), kHeight) * across, 8, [&](Index begin, Index end) {
        double sum = 0;
        for (Index number = begin; number < end; ++number) {
          const Index top = number / across * kHeight;
          const Index left = number % across * width;
          Matrix block = data.block(top, left, std::min(kHeight, data.rows() - top),
                                    std::min(width, data.cols() - left));
          add_product(block, plain(found.scores.middleRows(top, block.rows())),
                      transposed(found.axes.middleRows(left, block.cols())), -1);
          sum += block.squaredNorm();
        }
        return sum;
      });
  return found;
}

}  // namespace woodbury
