// The list of latent variable models. Data are centred, with NaN for a missing cell.
#pragma once

#include "support/record.h"

namespace woodbury {

struct LatentModel {
  const char* name;
  Record (*fit)(const Record& problem);
  // Places the request's `values`, which gives `positions` and their flattened `covariances`. The
  // GP-LVM and a table also map a request's `positions` to the data's moments. The first imputes
  // the cells that are `wanted`, and the second draws its coefficients from `shocks`, or its
  // rows' positions from `row_shocks`.
  Record (*predict)(const Record& model, const Record& request);
};

const LatentModel& latent_model(const std::string& name);

}  // namespace woodbury
