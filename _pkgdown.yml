destination: site

template:
  bootstrap: 3

reference:
  - title: Regression
    contents: [blr, prior_normal, gpr, families, woodbury-parameters, woodbury-survival, kernels, k_auto, k_graph, kernels-given, woodbury-space-time, lonlat, estimated, woodbury-integration, woodbury-responses]
  - title: After the fit
    contents:
      - predict.woodbury_gpr
      - plot.woodbury_gpr
      - summary.woodbury_fit
      - hyperparameters
      - log_density
      - woodbury-forecast
      - woodbury-extractors
      - woodbury-tests
      - woodbury-diagnostics
      - woodbury-effects
      - cross_validate
      - add_observations
      - variance_shares
      - suggest_points
      - woodbury-ecosystem
  - title: Large data
    contents: [vecchia, data_chunks, woodbury_config]
  - title: Latent variable models
    contents: [ppca, gplvm, predict.woodbury_ppca, plot.woodbury_ppca, choose_ndim]
  - title: Building blocks
    contents: [mvnormal, kernel_matrix, woodbury_solve]

articles:
  - title: Guides
    navbar: ~
    contents: [woodbury, coming-from, linear, kernels, families, zeros-and-survival, responses, mixed-models, maps, report, large-data, latent]
