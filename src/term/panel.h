// A term of sites by times, exactly: any kernel between a few sites, perhaps times linear features,
// times a Matern kernel with nu = 1/2. Each time has a slice, which is a basis on the sites.
#pragma once

#include <optional>

#include "term/term.h"

namespace woodbury {

// For a kernel of one product. None if it is no such term, or is a plain chain.
std::optional<PanelGrid> find_panel(const Kernel& kernel, const Matrix& inputs);

std::shared_ptr<const Term> panel_term(const Kernel& kernel, Index product, const PanelGrid& grid);

}  // namespace woodbury
