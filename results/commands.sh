# Run with VITLIB_RUNS=results, as `make results` does. Each line skips the runs that are stored.

# Frozen ViT-B/16 against frozen ResNet-50, at 224 px
papermill notebooks/exp1_kitti.ipynb -p data real -p profile laptop -p size all -p task all
papermill notebooks/exp1_kitti.ipynb -p data real -p profile laptop -p size all -p recipe tuned
papermill notebooks/exp1_kitti.ipynb -p data real -p profile laptop -p size small,medium -p split unused
papermill notebooks/leakage.ipynb -p data real -p profile laptop -p task all
papermill notebooks/exp2_cifar.ipynb -p data real -p profile laptop
papermill notebooks/exp2_cifar.ipynb -p data real -p profile laptop -p recipe tuned

# Causes of the frozen gap, and the top quarter of the same two backbones
papermill notebooks/frozen_gap.ipynb -p data real -p profile laptop -p causes rate -p task all
papermill notebooks/frozen_gap.ipynb -p data real -p profile laptop -p causes rate -p rates 1 -p task all -p precision bfloat16
papermill notebooks/frozen_gap.ipynb -p data real -p profile laptop -p causes rate -p rates 1 -p task all -p epochs 10 -p precision bfloat16
papermill notebooks/frozen_gap.ipynb -p data real -p profile laptop -p causes batch_norm -p task all -p epochs 10 -p precision bfloat16
papermill notebooks/frozen_gap.ipynb -p data real -p profile laptop -p causes top -p epochs 10 -p precision bfloat16
papermill notebooks/frozen_gap.ipynb -p data real -p profile laptop -p causes top -p task distance10 -p epochs 10 -p precision bfloat16

# Frozen DeiT-S against frozen ResNet-50, at 224 px
papermill notebooks/pretraining.ipynb -p data real -p profile laptop

# Monné's five arms, with DeiT-S and torchvision's ResNet-50 at 128 px
papermill notebooks/exp1_kitti.ipynb -p data real -p profile laptop -p arms thesis -p size all -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16
papermill notebooks/exp1_kitti.ipynb -p data real -p profile laptop -p arms thesis -p split unused -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16
papermill notebooks/exp1_kitti.ipynb -p data real -p profile laptop -p arms thesis -p split grouped -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16
papermill notebooks/exp1_kitti.ipynb -p data real -p profile laptop -p arms thesis -p task distance10 -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16
papermill notebooks/exp2_cifar.ipynb -p data real -p profile laptop -p arms thesis -p colours gray -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16
papermill notebooks/frozen_gap.ipynb -p data real -p profile laptop -p causes top,whole -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16
papermill notebooks/exp1_half_lr.ipynb -p data real -p profile laptop -p size small -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16
papermill notebooks/exp1_half_lr.ipynb -p data real -p profile laptop -p size small -p arms frozen -p families ViT,CNN -p vit deit_small_patch16_224.fb_in1k -p cnn resnet50.tv_in1k -p image_size 128 -p precision bfloat16

# DINOv2-small against ResNet-18, at 70 px
papermill notebooks/exp1_kitti.ipynb -p data real -p profile quick -p size small -p seeds 5 -p epochs 8
papermill notebooks/exp1_half_lr.ipynb -p data real -p profile quick -p seeds 5 -p epochs 8
papermill notebooks/exp2_cifar.ipynb -p data real -p profile quick -p arms thesis -p colours gray -p subset 1000 -p seeds 5 -p epochs 8
papermill notebooks/exp2_cifar.ipynb -p data real -p profile quick -p arms frozen -p subset 5000 -p seeds 5 -p epochs 30

# LeNet on all digits, at the thesis's 32 px
papermill notebooks/exp4_backgrounds.ipynb -p data real -p profile laptop -p backgrounds 8,4,2,1 -p readings none
papermill notebooks/exp4_backgrounds.ipynb -p data real -p profile paper -p seeds 5 -p backgrounds 8,1,4,2,64,32 -p readings none
papermill notebooks/windows.ipynb -p data real -p profile paper
papermill notebooks/exp5_components.ipynb -p data real -p profile paper -p seeds 5 -p backgrounds 16 -p heads none -p parts layer_norm,residual,pos_encoding

# LeNet on fewer digits, at 32 px
papermill notebooks/exp5_components.ipynb -p data real -p profile paper -p seeds 5 -p subset 10000 -p backgrounds 8 -p heads none
papermill notebooks/exp6_architecture.ipynb -p data real -p profile paper -p seeds 5 -p subset 10000 -p backgrounds 16,8 -p depths none
papermill notebooks/exp6_architecture.ipynb -p data real -p profile paper -p seeds 5 -p subset 2000 -p backgrounds none -p depth_backgrounds 16 -p layers Conv2d
papermill notebooks/exp6_architecture.ipynb -p data real -p profile paper -p seeds 5 -p subset 2000 -p backgrounds none -p depth_backgrounds 16 -p layers Mha2d -p depths 4,8
papermill notebooks/exp5_components.ipynb -p data real -p profile paper -p seeds 5 -p subset 10000 -p backgrounds none -p heads 1,4,16 -p head_backgrounds 16

# LeNet on all digits, at 20 px
papermill notebooks/exp4_backgrounds.ipynb -p data real -p profile laptop -p image_size 20 -p readings all
papermill notebooks/exp5_components.ipynb -p data real -p profile laptop -p image_size 20
papermill notebooks/exp6_architecture.ipynb -p data real -p profile laptop -p image_size 20 -p depths 1,2,4,8

# Probes on digits with planted backgrounds
papermill notebooks/planted.ipynb -p data real -p profile laptop

# KITTI under probes
papermill notebooks/kitti_fair.ipynb -p data real -p profile laptop -p size all
papermill notebooks/kitti_fair.ipynb -p data real -p profile laptop -p task vehicle4 -p splits shuffled -p arms frozen,top -p shots 50
papermill notebooks/readout.ipynb -p data real -p profile laptop

# The lines above take the JPEG copy of CIFAR-10, and those below the lossless one.

# Ten domains
papermill notebooks/when.ipynb -p data real -p profile laptop
papermill notebooks/damage.ipynb -p data real -p profile laptop
papermill notebooks/rivals.ipynb -p data real -p profile laptop
papermill notebooks/styles.ipynb -p data real -p profile laptop
papermill notebooks/top_quarter.ipynb -p data real -p profile laptop

# Frozen backbones on ETH-80, the substitute for smallNORB
papermill notebooks/toys.ipynb -p data real -p profile laptop

# Gray against colour once more, since JPEG thins out colour
papermill notebooks/exp2_cifar.ipynb -p data real -p profile laptop
papermill notebooks/exp2_cifar.ipynb -p data real -p profile laptop -p recipe tuned
