# The three stages of feature super-resolution. Each starts from the weights of the one before.
stages = dict(
    base=dict(
        model=dict(
            roi_head=dict(separate=False, generator=None, discriminator=None, loss_content=None, loss_adversarial=None)
        ),
    ),
    sr=dict(
        model=dict(trainable=["generator", "discriminator", "small_predictor"]),
        train_cfg=dict(max_epochs=4),
    ),
    finetune=dict(
        model=dict(trainable=["small_predictor", "large_predictor"]),
        train_cfg=dict(max_epochs=1),
        optim_wrapper=dict(optimizer=dict(lr=2.5e-4)),
    ),
)
# The discriminator rests on every other step.
find_unused_parameters = True
