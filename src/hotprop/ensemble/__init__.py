"""From encoded rows and a recipe to a model: folds, training the members, selection and calibration."""
