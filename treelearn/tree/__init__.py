"""The estimators that fit a single tree. Import them from `treelearn`.

``_cart`` declares the CART estimators, and ``_cart_base`` fits them. ``_id3``, ``_c45`` and
``_c50`` declare the multiway trees, whose base is in ``_multiway``. ``_single`` has the methods of
every fitted tree, and ``_binary`` the parameters that CART has in common with the forests.
``_optimal`` declares the optimal tree.
"""
