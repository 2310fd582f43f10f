# Recipe: implicit quantile networks. worst_share: 0.1 would act on the worst tenth of returns.
algo:
  name: iqn
