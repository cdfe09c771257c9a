# A 6-qubit IQP kernel on real data, measured on a noisy model of an IBM Heron device.
name: iqp-on-heron
seed: 7
data:
  source: breast_cancer   # or a path to your own csv, tsv, xlsx, parquet, npy or npz
  # label: diagnosis      # for a file: the column that holds the labels
  train: 60
  test: 30
  features: 6             # PCA to this many, one for each qubit
feature_map:
  kind: iqp
  bandwidth: 0.2
backend:
  kind: aer               # exact, aer or ibm: the one line that moves a study to hardware
  device: kingston
shots:
  per_entry: 4000         # or total, qpu_seconds or target_error
