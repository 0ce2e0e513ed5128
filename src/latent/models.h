// The list of latent variable models. Data are centred, with NaN for a missing cell.
#pragma once

#include "support/record.h"

namespace woodbury {

struct LatentModel {
  const char* name;
  Record (*fit)(const Record& problem);
  // Places the request's `values`, which gives `positions` and their flattened `covariances`. The
  // GP-LVM also maps a request's `positions` to the data's `mean` and `variance`, and imputes
  // the cells that are `wanted`.
  Record (*predict)(const Record& model, const Record& request);
};

const LatentModel& latent_model(const std::string& name);

}  // namespace woodbury
